title: RCT
paper: esc10
host: embedded
config: esc10
plugins: [rct]
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
