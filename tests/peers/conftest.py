def pytest_configure(config):
    config.addinivalue_line("markers", "peers: exchanges files with PDAL, PCL and Open3D")
