title: The preset, without its post-processing
paper: esc10
host: embedded
config: esc10
plugins: [rct, bds]
tested_model: teacher
tested_epoch: last
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
reported:
  matched: {psds1: 0.113, psds2: 0.223}
  mismatched: {psds1: 0.038, psds2: 0.094}
