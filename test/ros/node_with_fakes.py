"""The mapping node, with stand-ins for the two 2D models."""

from fakes import WITHOUT_BUSHES, fake_models

from panogs_ros.nodes import map_manager, mapping

map_manager.load_models = lambda config, stats: fake_models(WITHOUT_BUSHES)
mapping.main()
