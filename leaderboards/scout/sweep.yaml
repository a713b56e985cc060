# Scout on eight seeds, on the tasks whose published scores compare with ours.
tasks: [tfbind8, gtopx2, gtopx3, gtopx4, gtopx6]
seeds: 8
methods: [scout, screen, random]
