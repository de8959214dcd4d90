defaults:
  - /metric@metrics.pdms: pdms
  - /metric@metrics.displacement: displacement
  - _self_

_target_: drivegen.evaluators.evaluator.Evaluator
