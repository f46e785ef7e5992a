"""Measures the rows of random-play.csv again: python -m benchmarks.verdicts.random_play"""

from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.results.verify.playing import play_at_random
from rlrepro.results.verify.sources import shipped_table

if __name__ == "__main__":
    print("environment,score,deviation,length")
    for cells in shipped_table("random-play.csv"):
        play = play_at_random(EnvConfig(id=cells["environment"]))
        print(f"{cells['environment']},{play.score:.5g},{play.deviation:.4g},{play.length:.0f}")
