spindrift_layer(staging SOURCES downloader.cpp uploader.cpp USES link)
