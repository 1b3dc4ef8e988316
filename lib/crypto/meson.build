libcrypto_dep = dependency('libcrypto', version: '>=3.0')
crypto_dep = declare_dependency(
  # Not "crypto", which is OpenSSL's name.
  link_with: static_library('berth-crypto', 'crypto.c',
    dependencies: [base_dep, protobuf_c_dep, libcrypto_dep]),
  dependencies: [base_dep, protobuf_c_dep, libcrypto_dep],
)
