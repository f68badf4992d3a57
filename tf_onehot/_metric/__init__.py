"""The ops of the metrics. They take labels as the losses do."""
