from voirdire.stats.sequential import round_ends, survivors


def test_rounds_end_on_all_items_and_never_drop_on_a_handful():
    assert round_ends(180) == [40, 76, 122, 180]
    assert round_ends(40) == [20, 27, 40]
    assert round_ends(6) == [6]


def test_the_better_half_goes_on_and_an_undefined_score_comes_last():
    assert survivors({"a": None, "b": -0.2, "c": 0.9, "d": 0.0, "e": 0.9}) == ["c", "e", "d"]
    assert survivors({"a": 0.1, "b": 0.2}) == ["b", "a"]
    assert survivors(dict.fromkeys("abcde")) == list("abcde")
