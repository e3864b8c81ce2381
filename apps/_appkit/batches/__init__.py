"""Many jobs as one run, under the rule that a rerun replaces nothing unasked.

stamps -> journal -> rule -> attempts (in workers, through staging) -> batch
"""

from _appkit.batches.batch import Batch

__all__ = ["Batch"]
