_target_: drivegen.evaluators.metrics.BPT
reference: ???  # the plans.npz of the same planner on the real video, with samples= and another seed
permutations: 1000
statistic: chamfer  # or energy
