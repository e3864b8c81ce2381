"""Many jobs as one run, under the rule that a rerun replaces nothing unasked.

stamps -> journal -> rule -> attempts (in workers, through staging) -> batch
"""

from typing import TYPE_CHECKING

from accel.exports import lazy_exports

if TYPE_CHECKING:
    from _appkit.batches.batch import Batch
    from _appkit.batches.tally import Tally

__all__ = ["Batch", "Tally"]

__getattr__, __dir__ = lazy_exports(__name__, Batch="batch", Tally="tally")
