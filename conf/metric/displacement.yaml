_target_: drivegen.evaluators.metrics.Displacement
