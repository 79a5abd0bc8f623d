from hypothesis import given, settings
from hypothesis import strategies as st

from sweep.config.grammar import literal, read_values

TEXT = st.text("abnul1e_-./ ,=[]é~'\"\\:", max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT


@settings(max_examples=150, derandomize=True, deadline=None)
@given(SCALARS | st.lists(SCALARS, max_size=3))
def test_hydra_reads_back_what_we_write(value):
    assert read_values("key", literal(value)) == (value,)
