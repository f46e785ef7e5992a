from rlrepro.runs.progress import scoring_progress

__all__ = ["scoring_progress"]
