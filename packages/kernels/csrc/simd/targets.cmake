# Compiles the tiles once per instruction set. Only these files get the wider flags, so one binary runs anywhere.
function(add_instruction_sets target)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  target_sources(${target} PRIVATE
    ${here}/dispatch.cpp ${here}/portable.cpp ${here}/neon.cpp ${here}/avx2.cpp ${here}/avx512.cpp)
  if(NOT MSVC)
    # Every tile shape must round alike, so only the intrinsics may fuse a multiplication with an addition.
    target_compile_options(${target} PRIVATE -ffp-contract=off)
  endif()

  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("
    #if !defined(__x86_64__) && !defined(_M_X64)
    #error
    #endif
    int main() {}" HYPERVOX_X86)
  if(HYPERVOX_X86)
    target_compile_definitions(${target} PRIVATE HYPERVOX_X86)
    if(MSVC)
      set_source_files_properties(${here}/avx2.cpp PROPERTIES COMPILE_OPTIONS "/arch:AVX2")
      set_source_files_properties(${here}/avx512.cpp PROPERTIES COMPILE_OPTIONS "/arch:AVX512")
    else()
      set_source_files_properties(${here}/avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
      set_source_files_properties(${here}/avx512.cpp PROPERTIES COMPILE_OPTIONS "-mavx512f;-mfma")
    endif()
  endif()
endfunction()
