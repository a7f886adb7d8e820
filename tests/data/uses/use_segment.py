from hypervox import segment

scene = segment.synthetic_scene(0, side=24, density=4)
segment.train(scene, 0.5, steps=2, crop_voxels=300, out="model.pt")
assert segment.Labeller("model.pt").evaluate(scene).confusion.sum() == len(scene)
