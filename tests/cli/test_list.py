import pytest


@pytest.mark.parametrize("words", [["PENDULUM"], ["ddpg", "pendulum"], ["nothing-like-it"]])
def test_list_keeps_the_configs_that_hold_every_word(words, answer):
    names = [config["name"] for config in answer("list", *words)["configs"]]
    assert ("ddpg/pendulum" in names) == (words != ["nothing-like-it"])
    assert ("ppo/pendulum" in names) == (words == ["PENDULUM"])
    assert "ga/frostbite" not in names
