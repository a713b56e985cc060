# Tables 2 and 16 of the GTG paper.
tasks: [tfbind8, dkitty]
seeds: 8
preset: paper
variants: [sparse-0.01, sparse-0.2, sparse-0.5]
methods: [gtg, screen, bo-qei, cma-es, reinforce, grad-ascent, coms, bdi, ict, cbas, mins, ddom, bonet, pgs]
