"""Ways to degrade a photo of a face.

Each takes an RGB image, the face's box and a random generator. It draws its settings from the
generator, so one seed degrades many photos alike.
"""

from facespan.fitting.degradations import imaging, occlusion

DEGRADATIONS = [
    imaging.blur,
    imaging.shake,
    imaging.enlarge,
    imaging.pixelate,
    imaging.compress,
    imaging.add_noise,
    imaging.darken,
    imaging.overexpose,
    imaging.add_haze,
    imaging.tint,
    imaging.posterize,
    imaging.invert,
    imaging.smooth,
    imaging.sharpen,
    imaging.add_shadow,
    imaging.add_glare,
    occlusion.add_mask,
    occlusion.add_sunglasses,
    occlusion.add_band,
    occlusion.add_stickers,
    occlusion.add_pattern,
    occlusion.add_scribbles,
    imaging.add_stripes,
    imaging.distort,
    imaging.add_reflection,
    occlusion.add_disguise,
]
