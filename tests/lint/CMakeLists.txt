gpureduce_pytest(lint-layers test_layers.py)
