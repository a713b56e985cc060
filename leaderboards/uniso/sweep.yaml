# One quick fit of each UniSO model over seven tasks, beside the numeric expert and the two controls.
tasks: [tfbind8, tfbind10, superconductor, gtopx2, gtopx3, gtopx4, gtopx6]
seeds: 3
methods: [uniso-t, uniso-n, bn-expert, screen, random]
