"""`grow`: copies a model layer by layer, and follows each table's features to their weights."""

import itertools
from typing import Any

import keras
import numpy as np

from .._runtime.tf_private import (
    compile_arguments,
    copy_decay_exclusions,
    sublayers,
    variables_built_for,
)
from .._table.growth import FeatureMap, feature_map
from ._table import OneHotTable
from ._table_embedding import TableEmbedding

# The weights of a `Dense` or a `TableEmbedding` that have a row for each feature.
_BY_FEATURE = ("kernel", "lora_kernel_a", "embeddings")


def _describe(layer: Any) -> str:
    return f"{type(layer).__name__} {layer.name!r}"


def _cannot_grow(layer: Any) -> ValueError:
    return ValueError(
        "`model` must feed each table to `Dense` or `TableEmbedding`, through nothing but "
        "`Dropout` and `Concatenate`, in functional or `Sequential` models, "
        f"got {_describe(layer)}"
    )


def _move_rows(old: Any, new: Any, rows: np.ndarray, fresh: np.ndarray) -> None:
    """Gives each row of the variable `new` that row of `old`, or for -1 its own row of `fresh`."""
    fresh[rows >= 0] = old.numpy()[rows[rows >= 0]]
    new.assign(fresh)


class _Grower:
    """Copies models. It holds each old layer's copy, and the map of each tensor of features."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self.copies: dict[Any, Any] = {}
        self.maps: dict[Any, FeatureMap] = {}  # By a new layer or, for a tensor, by its `id`.
        self._old_widths: dict[int, tuple[Any, int]] = {}  # This also keeps those tensors alive.

    def copy(self, layer: Any) -> Any:
        if layer not in self.copies:
            self.copies[layer] = self._copy(layer)
        return self.copies[layer]

    def _copy(self, layer: Any) -> Any:
        if isinstance(layer, OneHotTable):
            new = type(layer).from_config(
                layer.get_config() | layer._table.grown_config(self._data)
            )
            self.maps[new] = feature_map(layer._table.layout, new._table.layout)
            return new
        if isinstance(layer, TableEmbedding):
            new = type(layer).from_config(layer.get_config() | {"table": self.copy(layer.table)})
            if gained := [name for name in new.columns if name not in layer.columns]:
                raise ValueError(
                    f"{_describe(layer)} must keep its columns, got features for {gained[0]!r}, "
                    "which had none: make a new model"
                )
            self.maps[new] = self.maps[new.table]
            return new
        if type(layer) is keras.Sequential:
            return keras.Sequential(list(map(self.copy, layer.layers)), layer.trainable, layer.name)
        if isinstance(layer, keras.Model) and isinstance(layer, keras.Function):
            new = keras.models.clone_model(layer, clone_function=self.copy, call_function=self.call)
            if type(new) is type(layer):
                return new
        if isinstance(layer, keras.Layer) and any(
            isinstance(x, OneHotTable) for x in sublayers(layer)
        ):
            raise _cannot_grow(layer)
        # A `Lambda` has no state, and its function might not survive a config.
        return (
            layer
            if type(layer) is keras.layers.Lambda
            else type(layer).from_config(layer.get_config())
        )

    def has_features(self, tensors: Any) -> bool:
        return any(id(x) in self.maps for x in keras.tree.flatten(tensors))

    def _note(self, x: Any, features: FeatureMap, old_width: int) -> None:
        self.maps[id(x)], self._old_widths[id(x)] = features, (x, old_width)

    def _note_alike(self, tensors: Any, sources: Any) -> None:
        for x, source in zip(*map(keras.tree.flatten, (tensors, sources)), strict=True):
            if self.has_features(source):
                self._note(x, self.maps[id(source)], self._old_widths[id(source)][1])

    def _note_joined(self, x: Any, parts: list[Any]) -> None:
        widths = [self._old_widths.get(id(each), (each, each.shape[-1]))[1] for each in parts]
        maps = [self.maps.get(id(each)) or FeatureMap.unchanged(each.shape[-1]) for each in parts]
        *starts, width = itertools.accumulate(widths, initial=0)
        self._note(x, FeatureMap.joined(maps, starts), width)

    def call(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        """Calls a new layer on symbolic tensors, and notes which results are a table's features."""
        if isinstance(layer, keras.Sequential):
            inner = args[0]
            for each in layer.layers:
                inner = self.call(each, inner)
            self._note_alike(result := layer(*args, **kwargs), inner)
            return result
        given = [x for x in keras.tree.flatten([args, kwargs]) if isinstance(x, keras.KerasTensor)]
        has_features = self.has_features(given)
        is_concat = type(layer).__name__ == "Concatenate" and layer.axis in (-1, given[0].ndim - 1)
        if has_features and not (
            is_concat or isinstance(layer, keras.layers.Dense | keras.layers.Dropout)
        ):
            raise _cannot_grow(layer)
        if isinstance(layer, keras.layers.Dense) and (has_features or layer in self.maps):
            # A layer that is called twice has one kernel, whose rows can move in only one way.
            own = self.maps.get(id(given[0]))
            if layer.built and not (own and np.array_equal(self.maps.get(layer, ()), own)):
                raise _cannot_grow(layer)
            self.maps[layer] = self.maps[id(given[0])]
        result = layer(*args, **kwargs)
        if isinstance(layer, OneHotTable):
            (old,) = (each for each, new in self.copies.items() if new is layer)
            self._note(result, self.maps[layer], old._table.layout.width)
        elif isinstance(layer, keras.Model):
            self._note_alike(result, layer.outputs)
        elif has_features and is_concat:
            self._note_joined(result, given)
        elif has_features and isinstance(layer, keras.layers.Dropout):
            self._note_alike(result, given[0])
        return result


def _copy_weights(grower: _Grower) -> dict[int, tuple[Any, FeatureMap | None]]:
    """Gives each old variable's new one and the map of its rows, by the old one's `id`."""
    pairs = {}
    for old, new in grower.copies.items():
        if isinstance(old, keras.Layer) and not isinstance(old, keras.Model):
            for before, after in zip(old.variables, new.variables, strict=True):
                features = grower.maps.get(new) if after.name in _BY_FEATURE else None
                pairs[id(before)] = after, features
                if features:
                    _move_rows(before, after, features.weights, np.zeros_like(after.numpy()))
                else:
                    after.assign(before)
    return pairs


def _copy_optimizer(old: Any, pairs: dict[int, tuple[Any, FeatureMap | None]]) -> Any:
    new = type(old).from_config(old.get_config())
    copy_decay_exclusions(old, new, {key: each for key, (each, _) in pairs.items()})
    if not old.built:
        return new
    new.build([pairs[id(each)][0] for each in variables_built_for(old)])
    grown = [(weight, features) for weight, features in pairs.values() if features]
    for before, after in zip(old.variables, new.variables, strict=True):
        # A slot is named after its weight. Adafactor's are not, but have as many rows.
        fitting = [pair for pair in grown if after.shape[:1] == pair[0].shape[:1]]
        named = [pair for pair in fitting if after.name.startswith(pair[0].path.replace("/", "_"))]
        if named or before.shape != after.shape:
            _move_rows(before, after, (named or fitting)[0][1].own, after.numpy().copy())
        else:
            after.assign(before)
    return new


def grow(model: keras.Model, data: Any) -> keras.Model:
    """Returns a copy of `model` whose tables also know the categories of `data`.

    The copy keeps every weight and the optimizer's state, so a row with no new value keeps its
    prediction, and training goes on where it left off. `model` is left as it is.

    >>> table = tf_onehot.layers.OneHotTable({"city": ["Oslo", "Rome"]})
    >>> inputs = table.get_inputs()
    >>> model = keras.Model(inputs, keras.layers.Dense(1)(table(inputs)))
    >>> grown = tf_onehot.grow(model, {"city": ["Bern", "Oslo"]})
    >>> grown.get_layer(table.name).categories
    {'city': ['Oslo', 'Rome', 'Bern']}

    Args:
        model: A functional or `Sequential` model in which each `OneHotTable` feeds `Dense` or
            `TableEmbedding`, directly or through `Dropout` and `Concatenate`.
        data: What `OneHotTable.adapt` takes. It is read once for each table.

    Returns:
        A new model, compiled as `model` was. Its layers have the old ones' names.
    """
    if not isinstance(model, keras.Model):
        raise TypeError(f"`model` must be a Keras model, got {type(model).__name__}")
    tables = [each for each in sublayers(model) if isinstance(each, OneHotTable)]
    if not tables:
        raise ValueError(f"`model` must hold a OneHotTable, got {_describe(model)} with none")
    if unbuilt := [each for each in sublayers(model) if not each.built]:
        raise ValueError(f"`model` must have been called, got {_describe(unbuilt[0])} unbuilt")
    grower = _Grower(data)
    new = grower.copy(model)
    if isinstance(new, keras.Sequential):
        inputs = {name: x for each in tables for name, x in each.get_inputs().items()}
        outputs = grower.call(new, inputs)
    else:
        outputs = new.outputs
    if grower.has_features(outputs):
        raise ValueError(
            f"`model` must not give a table's features, got {_describe(model)} that does"
        )
    pairs = _copy_weights(grower)
    if arguments := compile_arguments(model):
        arguments = keras.tree.map_structure(
            lambda x: type(x).from_config(x.get_config()) if isinstance(x, keras.Metric) else x,
            arguments,
        )
        optimizer = model.optimizer and _copy_optimizer(model.optimizer, pairs)
        new.compile(**{**arguments, "optimizer": optimizer, "auto_scale_loss": False})
    return new
