# Shao, Loweimi and Li, sections 2 and 3. Table 1 adds mixup to the baseline, which therefore has none.
extends: baseline
training: {mixup: null}
net: {activation: cg}
plugins:
  self_consistency: {ramp: linear}
  teacher_consistency: {ramp: linear}
  ict: {ramp: linear}
  sct: {ramp: linear}
