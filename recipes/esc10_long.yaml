title: The baseline with three times the steps
paper: esc10
host: embedded
config: esc10
plugins: []
set: {training.n_epochs: 78}
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
