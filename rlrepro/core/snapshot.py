"""Where these names were, until their importers have moved."""

from rlrepro.core.files.snapshot import spec_from_tree, spec_to_tree
from rlrepro.core.policy import policy_from_tree, policy_to_tree, read_policy, save_policy

__all__ = [
    "policy_from_tree",
    "policy_to_tree",
    "read_policy",
    "save_policy",
    "spec_from_tree",
    "spec_to_tree",
]
