"""A tenth of one of the paper's generations on Frostbite: offspring, validation and test."""

from benchmarks.atari_work import TORCH_LOOP, Family, total
from benchmarks.harness import Comparison
from rlrepro.core.players.atari_sharing import STRETCH_CACHE

# The paper has 1,000 offspring, 30 validation episodes for each of 10, and 200 test episodes.
OFFSPRING, VALIDATION_EPISODES, TEST_EPISODES = 100, 30, 20
PEER_PLAYS_ONE_IN = 15  # its rate is the same for any episode


def measure() -> list[Comparison]:
    family = Family("frostbite", "LargeModel")
    offspring = family.offspring(OFFSPRING)
    STRETCH_CACHE.clear()
    with family.running():
        training, outcomes = family.play(offspring)
        best = max(range(OFFSPRING), key=lambda number: outcomes[number].score)
        validation = family.trials(offspring[best].candidate, VALIDATION_EPISODES)
        test = family.trials(offspring[best].candidate, TEST_EPISODES)
        trials = total([family.play(validation)[0], family.play(test)[0]])
    whole = total([training, trials])
    theirs = family.torch_loop([*offspring, *validation, *test][::PEER_PLAYS_ONE_IN])
    note = (
        f"{family.note}; validation and test are {trials.steps / whole.steps:.0%} of the steps "
        f"and {trials.seconds / whole.seconds:.0%} of our time"
    )
    return [Comparison("Frostbite, a generation", whole.rate, TORCH_LOOP, theirs, 3, note=note)]
