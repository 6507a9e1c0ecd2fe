from skdominance._numerics.jit import jit_cached


def test_compiles_where_no_cache_can_be_written():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # no file, so no cache directory
    assert jit_cached(namespace["double"])(4) == 8
