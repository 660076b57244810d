"""A fitted `Preprocessor` as graph nodes. Each step mirrors one of `Preprocessor.transform`."""

from collections.abc import Sequence

import numpy as np

from tabbench.data import categories
from tabbench.data.generated import DAYS_A_YEAR, HASH_FACTOR, HASH_SHIFT, WAVE_STEPS, Generated
from tabbench.data.preprocess import BY_TARGET, LARGEST_INPUT, Categorical, Preprocessor
from tabbench.data.scaling import LARGEST, Arrays
from tabbench.export.features import GraphFeatures
from tabbench.export.graph import GraphRows, Value
from tabbench.export.scaling import interpolated, scaled

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023


def transformed(fitted: Preprocessor, features: GraphFeatures) -> GraphRows:
    graph, arrays = features.graph, fitted.arrays

    def indices(columns: Sequence[Categorical]) -> Value:
        return features.indices([(column.name, column.levels) for column in columns])

    numbers = [features.numbers(fitted.numeric)] if fitted.numeric else []
    numbers += [_generated(fitted, number, features) for number in range(len(fitted.generated))]
    width = len(fitted.numeric) + len(fitted.generated)
    unscaled = [_conditioned(graph.side_by_side(numbers), width, arrays)] if numbers else []
    if ordinal := fitted.encoded_as("ordinal"):
        unscaled.append(indices(ordinal).astype(np.float64))
    for column in fitted.encoded_as(*BY_TARGET):
        means = arrays[f"means/{column.name}"]
        unscaled.append(indices([column]).reshape(-1).looked_up_in(means))
    blocks = [scaled(graph.side_by_side(unscaled), arrays).astype(np.float32)] if unscaled else []
    if one_hot := fitted.encoded_as("onehot"):
        blocks.append(_one_hot(indices(one_hot), [len(column.levels) for column in one_hot]))
    indexed = fitted.encoded_as("index")
    x_num = graph.side_by_side(blocks) if blocks else None
    rows = GraphRows(graph, x_num, indices(indexed) if indexed else None)
    features.matrices[rows.matrix().name] = fitted
    return rows


def _conditioned(numbers: Value, width: int, arrays: Arrays) -> Value:
    offsets, ranked = np.zeros(width), {}
    for key, values in arrays.items():
        how, _, position = key.partition("/")
        if how == "offset":
            offsets[int(position)] = values[0]
        elif how == "ranked":
            ranks = np.arange(len(values)) - len(values) // 2
            column = numbers.columns([int(position)])
            ranked[int(position)] = interpolated(column, [(values, ranks, ranks)])
    numbers = numbers - offsets if offsets.any() else numbers
    if ranked:
        places = np.arange(width)
        places[list(ranked)] = width + np.arange(len(ranked))
        numbers = numbers.graph.side_by_side([numbers, *ranked.values()]).columns(places)
    numbers = numbers.clip(-LARGEST_INPUT, LARGEST_INPUT)
    return numbers.unless(numbers.is_nan(), arrays["fill"]) if "fill" in arrays else numbers


def _one_hot(indices: Value, counts: Sequence[int]) -> Value:
    widths = list(map(categories.one_hot_width, counts))
    wanted = [np.arange(1, count + 1)[-width:] for count, width in zip(counts, widths, strict=True)]
    spread = indices.columns(np.arange(len(counts)).repeat(widths))
    if_unseen = np.repeat([0.5 * (count == 2) for count in counts], widths)
    is_hot = spread.equals(np.concatenate(wanted)).astype(np.float32)
    return is_hot.unless(spread.equals(0), if_unseen) if if_unseen.any() else is_hot


def _generated(fitted: Preprocessor, number: int, features: GraphFeatures) -> Value:
    feature = fitted.generated[number]
    operands = [features.numbers([name]).clip(-LARGEST, LARGEST) for name in feature.numbers]
    if feature.kind in _OPERATORS:
        result = operands[0].apply(_OPERATORS[feature.kind], operands[1])
        return result.unless(abs(result) >= LARGEST, np.nan)
    if not feature.keys:
        years = operands[0] / DAYS_A_YEAR
        season = years - years.apply("Floor")
        if not feature.harmonic:
            return season
        # Older runtimes have no cosine of float64.
        phase = np.pi / 2 if feature.kind == "cos" else 0
        wave = (2 * np.pi * feature.harmonic * season + phase).apply("Sin")
        return (wave * WAVE_STEPS).apply("Round") / WAVE_STEPS
    groups, table = (fitted.arrays[f"generated/{number}/{key}"] for key in ("groups", "table"))
    place = _hashed(feature, fitted, features).position_among(groups.view(np.int64).tolist())
    return operands[0] - place.looked_up_in(table) if operands else place.looked_up_in(table)


def _hashed(feature: Generated, fitted: Preprocessor, features: GraphFeatures) -> Value:
    """`generated.hashed`, as signed integers, whose products wrap around alike."""
    levels, keys = {column.name: column.levels for column in fitted.categorical}, None
    for name in feature.keys:
        if name in levels:
            of_index = np.arange(len(levels[name]) + 1.0).view(np.int64)
            bits = features.indices([(name, levels[name])]).looked_up_in(of_index)
        else:
            bits = _bits_of(features.numbers([name]).clip(-LARGEST, LARGEST))
        keys = (keys.apply("BitwiseXor", bits) if keys else bits) * HASH_FACTOR.view(np.int64)
        shifted = keys.astype(np.uint64).apply("BitShift", HASH_SHIFT, direction="RIGHT")
        keys = keys.apply("BitwiseXor", shifted.astype(np.int64))
    assert keys
    return keys


def _bits_of(x: Value) -> Value:
    """The bits of float64 values, and for NaN those of infinity. ONNX cannot reinterpret them."""
    powers = 2.0 ** np.arange(-_EXPONENT_BIAS + 1, _EXPONENT_BIAS + 1)
    size = abs(x).unless(x.is_nan(), 1)
    size = size.unless(size < powers[0], powers[0])
    # The logarithm gives the exponent but for rounding, which a comparison then corrects.
    place = (size.log() / np.log(2)).apply("Round").astype(np.int64) + (_EXPONENT_BIAS - 1)
    place = place - (size < place.looked_up_in(powers)).astype(np.int64)
    mantissa = ((size / place.looked_up_in(powers) - 1) * 2.0**_MANTISSA_BITS).astype(np.int64)
    sign = (x < 0).astype(np.int64) * np.iinfo(np.int64).min
    bits = (place + 1) * 2**_MANTISSA_BITS + mantissa + sign
    return bits.unless(x.equals(0), 0).unless(x.is_nan(), np.array(np.inf).view(np.int64))
