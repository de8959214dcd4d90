defaults:
  - transfuser
  - _self_

# The other settings are model=transfuser's; latent=true gives the LTF encoder.
_target_: drivegen.models.planners.hydra_mdp.planner.HydraMDP
vocabulary: null  # an .npy of plans at 2 or 10 Hz; null clusters the training drives
vocabulary_size: 8192
teacher: pdms  # or epdms; null learns by imitation alone
labels: null  # a folder of `drivegen label`, or a list, with its vocabulary; null scores in the training step
imitation_weight: 2  # in the loss
subscore_weight: 10
plan_weight: 0  # above 0, TransFuser's own plan is one more auxiliary task
gate_exponent: 10  # in the choice of a plan, beside 1 for imitation
term_exponent: 100
