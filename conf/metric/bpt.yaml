_target_: drivegen.evaluators.metrics.BPT
reference: ???  # the plans.npz of the same planner on the real video
permutations: 1000
statistic: chamfer  # or energy
