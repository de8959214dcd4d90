# @package _global_
# NAVSIM's Table 2: five cameras, at the default view's scale.
# Prepare the data with view.field_of_view_deg=240 view.width=2400
defaults:
  - navsim
  - _self_

model:
  field_of_view_deg: 240
  shape:
    view_width: 2400
