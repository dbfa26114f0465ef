title: The baseline
paper: esc10
host: embedded
config: esc10
plugins: []
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
