# @package _global_
# NAVSIM's Table 2: the front camera alone, at the default view's scale.
# Prepare the data with view.field_of_view_deg=60 view.width=480
defaults:
  - navsim
  - _self_

model:
  field_of_view_deg: 60
  shape:
    view_width: 480
