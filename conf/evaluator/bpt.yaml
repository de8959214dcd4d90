defaults:
  - default
  - /metric@metrics.bpt: bpt
  - _self_

# Also runs BPT, on a planner that samples, against evaluator.metrics.bpt.reference=real/plans.npz
