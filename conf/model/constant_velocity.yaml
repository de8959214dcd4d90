_target_: drivegen.models.planners.baselines.ConstantVelocity
poses: 8  # or 10, for 5 s
acceleration_mps2: 0
