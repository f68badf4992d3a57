"""The lazy optimizers: finding the rows that a gradient touches, and updating those."""
