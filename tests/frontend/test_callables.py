"""Functions and classes that differ from call to call, and what is read from a class."""

import math

from tests.support import check, compare, jit


def tabulate(f, n):
    s = 0.0
    for i in range(n):
        s += f(i)
    return s


def assert_native(jitted, compilations):
    stats = jitted.stats()
    assert (stats.compilations, stats.deopts, stats.callouts) == (compilations, 0, [])


def test_a_lambda_that_is_made_anew_for_each_call():
    calls = [lambda: (lambda x: x * 0.5, 9)] * 6
    assert_native(check(tabulate, *calls, sabotage=True), 1)


def test_an_inner_function_without_a_closure():
    def squares(n):
        def square(x):
            return x * x

        s = 0
        for i in range(n):
            s += square(i)
        return s

    jitted = check(squares, *[(50,)] * 4, threshold=10)
    compilations = jitted.stats().compilations
    compare(squares, jitted, *[(50,)] * 8)
    assert_native(jitted, compilations)


def test_each_function_that_is_passed_gets_a_version():
    k = 3
    functions = [lambda x: x + 1, lambda x: x * k, lambda x: x - k, math.sin, abs]
    assert_native(check(tabulate, *[(f, 9) for f in functions * 2]), len(functions))


class Shape:
    SIDES = 4

    def area(self, x):
        return x * x

    @staticmethod
    def double(x):
        return 2 * x

    @classmethod
    def perimeter(cls, x):
        return x * cls.SIDES


class Triangle(Shape):
    SIDES = 3

    def area(self, x):
        return x * x / 2


def areas(shape, n):
    s = 0.0
    for i in range(n):
        s += shape.area(i) + shape.perimeter(i)
    return s


def test_each_class_that_is_passed_gets_a_version():
    calls = [(Shape(), 9), (Triangle(), 9)] * 3
    assert_native(check(areas, *calls, sabotage=True), 2)


def test_a_running_loop_is_entered_in_the_version_for_its_class(impatient):
    assert check(areas, (Shape(), 99), threshold=5).stats().deopts == 0
    assert check(areas, *[(Shape(), 99), (Triangle(), 99)] * 3, threshold=5).stats().deopts == 0


def through_the_class(n):
    s = 0
    for i in range(n):
        s += Shape.double(i) * Shape.SIDES + Shape.area(None, i)
    return s


def test_what_is_read_from_a_class_is_never_frozen(monkeypatch):
    assert_native(check(through_the_class, (9,), sabotage=True), 1)

    class Computed:
        def __get__(self, obj, cls):
            return 7

    jitted = jit(through_the_class)
    for sides in (4, 5, 6.5, [1], Computed(), 4):
        monkeypatch.setattr(Shape, "SIDES", sides)
        compare(through_the_class, jitted, *[(9,)] * 2)
    monkeypatch.setattr(Shape, "double", classmethod(lambda cls, x: x))
    compare(through_the_class, jitted, (9,))
    monkeypatch.delattr(Shape, "SIDES")
    compare(through_the_class, jitted, (9,))


def halve(x):
    return x / 2


def chosen(n, smooth):
    f = math.sin if smooth else halve
    s = 0.0
    for i in range(n):
        s += f(i)
    return s


def test_a_function_that_is_chosen_before_the_loop():
    jitted = check(chosen, *[(9, True), (9, False)] * 8, threshold=30, sabotage=True)
    assert jitted.stats().callouts == []


def in_turn(functions, n):
    s = 0.0
    for i in range(n):
        f = functions[i % len(functions)]
        s += f(i)
    return s


def test_a_call_that_meets_more_and_more_functions(impatient):
    k = 2
    functions = [halve, lambda x: x * k, abs, lambda x: 1 / (x - 30), float, Shape().area, str]
    calls = [(functions[:count], 9) for count in (1, 2, 3, 4, 4)]
    jitted = check(in_turn, *calls * 3, sabotage=True)
    assert not any("a callable" in callout.reason for callout in jitted.stats().callouts)
    compare(in_turn, jitted, *[(functions[:count], 60) for count in (4, 5, 6, 7)] * 2)
