spindrift_layer(message
  SOURCES
    atomic_ops.cpp
    credit_ledger.cpp
    device_lender.cpp
    initiator.cpp
    initiator_access.cpp
    initiator_send.cpp
    landings.cpp
    messenger.cpp
    order.cpp
    posted_queue.cpp
    receive_buffers.cpp
    receiver.cpp
    region_table.cpp
    statistics.cpp
    target.cpp
    unexpected_queue.cpp
  USES link staging wire)

# Lets atomics on 16-byte elements use compare-and-swap.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(spindrift_message PRIVATE -mcx16)
endif()
