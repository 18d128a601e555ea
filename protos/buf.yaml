version: v2
lint:
  use: [STANDARD, COMMENTS]
  ignore: [confabn/server/open_inference] # Its names are set by that protocol.
breaking:
  use: [FILE]
