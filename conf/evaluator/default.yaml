defaults:
  - /metric@_global_.metric: pdms  # so that metric= chooses it
  - _self_
  - /metric@metrics.displacement: displacement

_target_: drivegen.evaluators.evaluator.Evaluator
metrics:
  pdms: ${metric}  # metric=pdms, or metric=epdms
