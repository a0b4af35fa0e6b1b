"""The sigmoid and the logistic loss of a register of scores, in few vector instructions.

With the margin m = sign · score,

    log(1 + exp(-m)) = max(0, -m) - log(max(sigmoid(m), sigmoid(-m)))

The sigmoids are multiplied together, and one logarithm serves for many of them.
"""

import math

from wordkiln.kernels import simd
from wordkiln.kernels.compiler import inlined
from wordkiln.kernels.simd import (
    LANE_BYTES,
    Address,
    Lanes,
    load,
    multiply_add,
    splat,
    store,
    where_less,
)

LOSS_REGISTERS = 2  # of a running loss, whose lanes each stand for -ln(2^exponent · product)
_EXPONENT = 0
_PRODUCT = LANE_BYTES

_LN_2 = math.log(2)
LARGEST_EXPONENT = 40.0  # keeps gradients clear of denormal numbers, which are slow
_EXP2 = (0.009666369, 0.05592198, 0.2402235, 0.693121, 1.0)  # 2^f on [-1/2, 1/2], to 1e-5


@inlined
def cleared(loss: Address) -> Address:
    store(loss + _EXPONENT, splat(0.0))
    store(loss + _PRODUCT, splat(1.0))
    return loss


@inlined
def total_loss(loss: Address) -> float:
    logs = multiply_add(load(loss + _EXPONENT), _LN_2, simd.log(load(loss + _PRODUCT)))
    return float(-simd.total(logs))


@inlined
def renormalise(loss: Address) -> None:
    """Move the product's exponent into the sum.

    A factor is at least 1/2, so after this the product can take 126 more.
    """
    product = load(loss + _PRODUCT)
    store(loss + _EXPONENT, load(loss + _EXPONENT) + simd.exponent(product))
    store(loss + _PRODUCT, simd.mantissa(product))


@inlined
def slopes(scores: Lanes, signs: Lanes, loss: Address) -> Lanes:
    """Return sigmoid(-m), and add to the loss. A lane whose sign is 0 adds nothing."""
    margin = scores * (signs * (1 / _LN_2))
    exponent = where_less(-LARGEST_EXPONENT, margin, margin, -LARGEST_EXPONENT)
    exponent = where_less(exponent, LARGEST_EXPONENT, exponent, LARGEST_EXPONENT)
    rounded = exponent + simd.EXPONENT_ROUNDER
    fraction = exponent - (rounded - simd.EXPONENT_ROUNDER)
    power = splat(_EXP2[0])
    for degree in range(1, len(_EXP2)):
        power = multiply_add(power, fraction, _EXP2[degree])
    slope = splat(1.0) / multiply_add(power, simd.power_of_two(rounded), 1.0)

    other = multiply_add(signs * signs, -0.5, 1.5) - slope  # with sign 0, this is 3/2 - 1/2
    shortfall = where_less(0.0, margin, 0.0, margin)  # a NaN stays
    store(loss + _EXPONENT, load(loss + _EXPONENT) + shortfall)
    store(loss + _PRODUCT, load(loss + _PRODUCT) * where_less(slope, other, other, slope))
    return slope
