from onnx_fixtures._cli.main import main

main()
