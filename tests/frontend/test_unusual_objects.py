"""Objects and scopes that the compiler must look at without being noticed."""

from tests.support import check, jit

NAME, PHRASE = "some_name", "not a name"


def test_a_string_literal_is_the_object_that_cpython_would_load():
    def identities(n):
        for _ in range(n):
            name, phrase = "some_name", "not a name"
        return name is NAME, phrase is PHRASE

    check(identities, (3,), sabotage=True)


def read_field(obj, n):
    s = 0
    for _ in range(n):
        s += obj.field
    return s


def test_a_class_whose_module_is_not_a_string():
    class Proxy:
        __module__ = property(lambda self: "elsewhere")
        field = 2

    check(read_field, lambda: (Proxy(), 3))


def test_a_metaclass_is_asked_nothing():
    class Strict(type):
        def __getattr__(cls, name):
            raise KeyError(name)

    class Record(metaclass=Strict):
        field = 2

    check(read_field, lambda: (Record(), 3))


def test_an_inner_function_that_only_declares_a_variable():
    unused = 1

    def outer(n):
        def inner():
            nonlocal unused
            return 1

        return inner() + n

    check(outer, (3,))


def test_an_empty_free_variable_in_syntax_that_cpython_runs():
    def show(n):
        return f"{n} {later}"

    check(show, (3,))
    later = 1
    check(show, (3,))


def test_profiling_tuples_whose_items_have_very_many_types():
    def pairs(items):
        for pair in enumerate(items):
            last = pair
        return last

    items = [1, 2.5, "a", None, (1, 2), True, 1j, (), (1,), (1, 2, 3)]
    assert jit(pairs, threshold=1000)(items) == pairs(items)
