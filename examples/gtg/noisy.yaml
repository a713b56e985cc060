# Tables 3 and 17 of the GTG paper.
tasks: [tfbind8, dkitty]
seeds: 8
preset: paper
variants: [noisy-0.01, noisy-0.2, noisy-0.5]
methods: [gtg, screen, bo-qei, cma-es, reinforce, grad-ascent, coms, bdi, ict, cbas, mins, ddom, bonet, pgs]
