# USCILab3D's 6 groups (Lekkala, Bao et al., 2024, CC BY 4.0). The flags and prompts are model-made.
classes:
  - {id: 1, name: Vehicle, color: [40, 110, 255], thing: true, movable: true, prompts: [car, van, truck, bus, bicycle, motorcycle, golf cart]}
  - {id: 2, name: Nature, color: [30, 130, 40], height: [0, 1000], prompts: [tree foliage, tree trunk, bush, hedge, grass, soil]}
  - {id: 3, name: Ground, color: [128, 64, 128], ground: true, prompts: [road, sidewalk, pavement, curb, road marking]}
  - {id: 4, name: Structure, color: [230, 180, 60], prompts: [building, house facade, wall, window, door, fence, stairs, pillar]}
  - {id: 5, name: Sidewalk Objects, color: [255, 120, 0], thing: true, prompts: [pole, lamp post, traffic sign, bench, trash can, fire hydrant, bollard, statue]}
  - {id: 6, name: General Objects, color: [0, 160, 170], thing: true, prompts: [parasol, table, chair, planter, box, person]}
others: []
