"""A formula gives the columns that R and Bambi give, or an error that names the cause."""

import contextlib
import json

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayescope import InputError
from bayescope.models.formula.syntax import quoted
from bayescope.models.table_model import TableModel, code_table

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": rng.normal(size=48),
        "x": rng.uniform(1, 2, 48),
        "z": rng.normal(size=48),
        "a": list("qpr") * 16,
        "b": list("uv") * 24,
        "k": np.repeat([10, 2, 1, 2], 12),
    }
)


def design(formula, table=TABLE):
    return code_table("regression", formula, table, "gaussian")[0].design


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("a * b", "a[q] a[r] b[v] a[q]:b[v] a[r]:b[v]"),
        ("a * b - b:a", "a[q] a[r] b[v]"),
        ("0 + a + b", "a[p] a[q] a[r] b[v]"),
        ("x:a", "x:a[p] x:a[q] x:a[r]"),
        ("x + x:a", "x x:a[q] x:a[r]"),
        ("b / x", "b[v] b[u]:x b[v]:x"),
        ("(x + z + b)**2", "x z b[v] x:z x:b[v] z:b[v]"),
        ("C(k)", "C(k)[2] C(k)[10]"),
        ("C(a, Treatment('q'))", "C(a)[p] C(a)[r]"),
        ("C(a, levels=['r', 'q', 'p'])", "C(a)[q] C(a)[p]"),
        (". - k - z + (1 | b)", "x a[q] a[r]"),
    ],
)
def test_columns_are_named_after_their_terms(right, names):
    assert design(f"y ~ {right}").names == names.split()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sets(st.sampled_from(["x", "z", "a", "b", "C(k)"]), min_size=1, max_size=3), min_size=1), st.booleans()
)
def test_any_sum_of_interactions_spans_what_patsy_spans(terms, intercept):
    right = " + ".join([str(int(intercept)), *(":".join(sorted(term)) for term in terms)])
    ours = np.column_stack([np.ones((len(TABLE), int(intercept))), design(f"y ~ {right}").slopes(TABLE)])
    theirs = np.asarray(patsy.dmatrix(right, TABLE))
    assert ours.shape == theirs.shape
    assert len({np.linalg.matrix_rank(columns) for columns in (ours, theirs, np.hstack([ours, theirs]))}) == 1


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(-x**2)", -(TABLE.x**2)),
        ("I(2^x^2)", 2 ** (TABLE.x**2)),
        ("I(x - z - 1)", TABLE.x - TABLE.z - 1),
        ("{x / z * 2}", TABLE.x / TABLE.z * 2),
        ("np.log(x + 1)", np.log1p(TABLE.x)),
        ("center(x)", TABLE.x - TABLE.x.mean()),
        ("scale(x)", (TABLE.x - TABLE.x.mean()) / TABLE.x.std(ddof=0)),
        ("I((a == 'q') & (z > 0))", (TABLE.a == "q") & (TABLE.z > 0)),
        ("S(b)", np.where(TABLE.b == "u", 1, -1)),
    ],
)
def test_expressions_follow_the_rules_of_arithmetic(term, values):
    assert design(f"y ~ {term}").slopes(TABLE)[:, 0] == pytest.approx(np.asarray(values, float))


def test_a_polynomial_is_orthonormal():
    columns = np.column_stack([np.full(48, 48**-0.5), design("y ~ poly(x, 3)").slopes(TABLE)])
    assert columns.T @ columns == pytest.approx(np.eye(4), abs=1e-10)


def test_new_rows_are_coded_from_json_as_the_training_rows_were():
    coded = code_table("regression", "y ~ scale(x) * a + center(z) + poly(z, 2):b", TABLE, "gaussian")[0]
    training = coded.design.slopes(TABLE)
    restored = TableModel.from_spec(json.loads(json.dumps(coded.spec)))
    assert restored.design.slopes(TABLE[5:7]) == pytest.approx(training[5:7])


def test_a_categorical_keeps_its_order_and_loses_its_unused_levels():
    coded = design("y ~ a", TABLE.assign(a=pd.Categorical(TABLE.a, list("zrqp"))))
    assert coded.names == ["a[q]", "a[p]"]
    assert coded.codings() == ["The reference level of a is r."]


def test_nested_groups_are_only_those_that_occur():
    outer, inner = design("y ~ (1 | b/k)", TABLE[(TABLE.b == "u") | (TABLE.k == 2)]).groupings
    assert outer.levels == ["u", "v"]
    assert inner.levels == ["u:1", "u:2", "u:10", "v:2"]


@given(st.text(min_size=1).filter(lambda name: name != "y"))
@settings(max_examples=60, deadline=None, derandomize=True)
def test_any_name_can_be_quoted(name):
    table = pd.DataFrame({name: [1.0, 2, 4], "y": [1.0, 3, 2]}).set_axis(pd.Index([name, "y"], dtype=object), axis=1)
    assert design(f"y ~ {quoted(name)}", table).names == [name]


@given(st.lists(st.sampled_from([*"xza10+-*/:|()[],~.'`", "**", "C(", "I(", "log(", "poly(", "offset("]), max_size=9))
@settings(max_examples=400, deadline=None, derandomize=True)
def test_any_text_gives_finite_columns_or_an_input_error(pieces):
    with contextlib.suppress(InputError):
        assert np.isfinite(design(f"y ~ {' '.join(pieces)}").slopes(TABLE)).all()


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x z + a", "'z' at character 7"),
        ("y ~ x +", "it ends"),
        ("x + z", "needs one ~"),
        ("y ~ xx", "Did you mean x"),
        ("y ~ . - zz", "no column 'zz'"),
        ("y ~ x + 1 | a", "needs its brackets"),
        ("y ~ x**2", r"I\(x\*\*2\)"),
        ("y ~ x + x:y", "both sides"),
        ("y ~ x - offset(z)", "cannot be subtracted"),
        ("y ~ x:(1 | a)", "only be added"),
        ("y ~ factor(k)", r"Write C\(x\)"),
        ("y ~ print(x)", "cannot call print"),
        ("y ~ x.size", "no column 'x.size'"),
        ("y ~ rng", "no column 'rng'"),
        ("y ~ log(z)", "not a finite number .* where z is -"),
        ("y ~ log(a)", "in row 0 it is 'q'"),
        ("y ~ scale(x - x)", "all the same"),
        ("y ~ I(a == 'Q')", "only one level"),
        ("y ~ C(a, Treatment('s'))", "no level 's'"),
        ("y ~ C(x):C(z):a", "too large for memory"),
        ("y ~ (C(x) | a)", "limit is 20"),
        ("y ~ " + "(" * 60 + "x" + ")" * 60, "nested more than"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(formula, cause):
    with pytest.raises(InputError, match=cause):
        design(formula).slopes(TABLE)
