defaults:
  - hydra_mdp
  - ltf_small
  - _self_

# With the encoder of model=ltf_small. The other settings are model=hydra_mdp's.
_target_: drivegen.models.planners.hydra_mdp.planner.HydraMDP
vocabulary_size: 256
plan_weight: 0
