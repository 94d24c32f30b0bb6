spindrift_layer(transport
  SOURCES
    congestion_window.cpp
    counters.cpp
    credit_ledger.cpp
    delay_estimator.cpp
    loss_detector.cpp
    packet_writer.cpp
    path_selector.cpp
    receiver.cpp
    send_queue.cpp
    sender.cpp
    transport.cpp
  USES link wire)
