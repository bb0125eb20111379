import pytest

from voirdire.embedded_json import json_spans, json_values


@pytest.mark.parametrize(
    ("reply", "values"),
    [
        ("No JSON, only {braces} and [1].", []),
        ('First {"a": "}"}, then ```json\n["b"]\n```', [{"a": "}"}, ["b"]]),
        ('{"a": "two\nlines"} []', [{"a": "two\nlines"}, []]),
        ("{find: 'x', replace: 'y',}", [{"find": "x", "replace": "y"}]),
        ('{"a": 1} [{"b": 2}, {"c": "cut', [{"a": 1}, [{"b": 2}, {"c": "cut"}]]),
    ],
)
def test_values_are_found_and_a_broken_one_is_repaired(reply, values):
    assert list(json_values(reply)) == values


def test_deep_nesting_raises_nothing():
    assert len(list(json_values("[" * 5000))) <= 1


def test_a_fragment_in_a_sentence_ends_with_its_line():
    text = 'It wrote {"a": 1 and stopped.\n{"met": true}'
    found = [(text[span.start : span.end], span.closed) for span in json_spans(text)]
    assert found == [('{"a": 1 and stopped.', False), ('{"met": true}', True)]
