"""Gradient checks: a compiled step against finite differences of a loss in plain float64."""

import numpy as np

from wordkiln.kernels.table_layout import allocate_rows


def laid_out(values):
    """Copy values into the padded layout that kernels need."""
    rows = allocate_rows(*values.shape)
    rows[:, : values.shape[1]] = values
    return rows


def random_tables(shapes, seed=0, scale=0.5):
    random = np.random.default_rng(seed)
    return {
        name: random.normal(0, scale, shape).astype(np.float32).astype(np.float64)
        for name, shape in shapes.items()
    }


def gradient(loss, tables, name, nudge=1e-5):
    """Estimate the gradient of loss(tables) for one table, by central differences."""
    values = tables[name]
    slopes = np.zeros(tables[name].shape)
    for place in np.ndindex(values.shape):
        before = values[place]
        values[place] = before + nudge
        higher = loss(tables)
        values[place] = before - nudge
        slopes[place] = (higher - loss(tables)) / (2 * nudge)
        values[place] = before
    return slopes


def assert_steps_down_the_gradient(step, loss, tables, factors=None, rate=2e-4):
    """step(tables, rate) returns its loss. factors: how many times the gradient a table takes."""
    stepped = {name: laid_out(values) for name, values in tables.items()}
    np.testing.assert_allclose(step(stepped, rate), loss(tables), rtol=2e-3)
    for name, values in tables.items():
        expected = -gradient(loss, tables, name) * (factors or {}).get(name, 1)
        moved = (stepped[name][:, : values.shape[1]] - values) / rate
        assert abs(expected).max() > 0.05, name
        np.testing.assert_allclose(moved, expected, atol=0.01 * abs(expected).max(), err_msg=name)
        assert not stepped[name][:, values.shape[1] :].any(), "the padding stays zero"
