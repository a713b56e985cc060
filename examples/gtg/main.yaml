# Table 1 of the GTG paper. Figure 4 is the budget curves of its report.
tasks: [tfbind8, {name: tfbind10, rows: 50000}, superconductor, ant, dkitty]
seeds: 8
preset: paper
methods: [gtg, screen, bo-qei, cma-es, reinforce, grad-ascent, coms, nemo, roma, bdi, ict, cbas, mins, ddom, bonet, pgs]
