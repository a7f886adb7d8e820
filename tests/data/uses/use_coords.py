from hypervox import coords

cells = coords.floor_cells([[0.1, 0.2], [0.3, 0.1], [0.7, 0.2]], size=0.5)
assert cells[coords.unique(cells).index].tolist() == [[0, 0], [1, 0]]
