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
